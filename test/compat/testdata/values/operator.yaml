gpuOperator: {enabled: true, driverInstallDir: /driver, toolkitInstallDir: /toolkit}
